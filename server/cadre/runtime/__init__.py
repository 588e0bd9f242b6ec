"""Opens a workspace, wires the parts and lists the operations."""
