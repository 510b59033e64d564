"""The project around the files: its config, its git repository and the undo journal."""
