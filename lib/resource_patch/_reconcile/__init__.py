"""What a hook may do. Start reading at `loop`."""
