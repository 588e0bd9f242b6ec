"""Pure work on file content: decoding, editing, comparing, merging and patches."""
