"""Match code patterns and build their replacements, with imports kept true."""
