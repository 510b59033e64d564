"""Patch training notebooks with declarative recipes."""


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext nbpatch` calls. The magics are imported only then."""
    from nbpatch.magics.extension import register

    register(shell)
