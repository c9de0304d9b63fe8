"""One reader for each training framework's export."""
