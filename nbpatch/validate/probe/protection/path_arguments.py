"""The functions that take a path, and what each does to it."""

from __future__ import annotations

import os
from typing import Any

# What a call does to a path. `edit` needs the old content; `replace` acts on the name alone.
READ, WRITE, EDIT, REPLACE, ENTER = "read", "write", "edit", "replace", "enter"
BY_MODE, BY_FLAGS = "by mode", "by flags"

# For each path of a function: its position, its keyword, and what is done to it.
PathArguments = tuple[tuple[int, str, str], ...]

_POLARS_FORMATS = ("parquet", "csv", "ipc", "json", "ndjson")
PATH_ARGUMENTS: dict[str, PathArguments] = {
    "builtins:open": ((0, "file", BY_MODE),),
    "os:open": ((0, "path", BY_FLAGS),),
    "os:chdir": ((0, "path", ENTER),),
    **{f"os:{name}": ((0, "path", READ),) for name in ("stat", "access", "listdir", "listxattr")},
    **{f"os:{name}": ((0, "path", REPLACE),) for name in ("mkdir", "mkfifo", "remove", "unlink")},
    **{
        f"os:{name}": ((0, "path", EDIT),)
        for name in ("chmod", "chown", "utime", "truncate", "setxattr", "removexattr", "rmdir")
    },
    "os:rename": ((0, "src", REPLACE), (1, "dst", REPLACE)),
    "os:replace": ((0, "src", REPLACE), (1, "dst", REPLACE)),
    "os:symlink": ((1, "dst", REPLACE),),
    "os:link": ((0, "src", EDIT), (1, "dst", REPLACE)),
    # NumPy keeps the original `open` in a table, for savetxt, loadtxt and genfromtxt.
    "numpy.lib._datasource:open": ((0, "path", BY_MODE),),
    # These open files from native code.
    "sqlite3:connect": ((0, "database", EDIT),),
    "sqlite3.dbapi2:connect": ((0, "database", EDIT),),
    "torch:save": ((1, "f", WRITE),),
    "torch:load": ((0, "f", READ),),
    "torch:from_file": ((0, "filename", EDIT),),
    "torch.serialization:save": ((1, "f", WRITE),),
    "torch.jit:load": ((0, "f", READ),),
    "torch.export:save": ((1, "f", WRITE),),
    "torch.export:load": ((0, "f", READ),),
    "torch.package:PackageExporter.__init__": ((1, "f", WRITE),),
    "torch.profiler:profile.export_chrome_trace": ((1, "path", WRITE),),
    "torch._C:ScriptModule.save": ((1, "filename", WRITE),),
    "torch._C:ScriptFunction.save": ((1, "filename", WRITE),),
    "safetensors:serialize_file": ((1, "filename", WRITE),),
    "safetensors.torch:load_file": ((0, "filename", READ),),
    "tokenizers:Tokenizer.save": ((1, "path", WRITE),),
    "h5py:File.__init__": ((1, "name", BY_MODE),),
    "pyarrow:output_stream": ((0, "source", WRITE),),
    "pyarrow:create_memory_map": ((0, "path", WRITE),),
    "pyarrow:memory_map": ((0, "path", BY_MODE),),
    "pyarrow.ipc:new_file": ((0, "sink", WRITE),),
    "pyarrow.ipc:new_stream": ((0, "sink", WRITE),),
    "pyarrow.csv:write_csv": ((1, "output_file", WRITE),),
    "pyarrow.feather:write_feather": ((1, "dest", WRITE),),
    "pyarrow.feather:read_table": ((0, "source", READ),),
    "pyarrow.parquet:ParquetWriter.__init__": ((1, "where", WRITE),),
    "pyarrow.parquet:read_table": ((0, "source", READ),),
    "pyarrow.dataset:write_dataset": ((1, "base_dir", WRITE),),
    **{f"polars:DataFrame.write_{form}": ((1, "file", WRITE),) for form in _POLARS_FORMATS},
    "cv2:imwrite": ((0, "filename", WRITE),),
}
# Native classes that open the file that they are given first, by the mode that follows it.
FILE_CLASSES = ("io:FileIO", "pyarrow:OSFile")


def use_of_mode(mode: Any) -> str:
    letters = set(str(mode))
    if letters & set("wx"):
        return WRITE
    return EDIT if letters & set("a+") else READ


def use_of_flags(flags: int) -> str:
    if not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return READ
    return WRITE if flags & os.O_TRUNC else EDIT
