"""What a plugin is, and how the engine finds one."""
