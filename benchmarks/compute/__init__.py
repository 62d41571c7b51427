"""Raw arithmetic."""
