"""Where settings come from beside the code: command lines and config files, a file a library."""
