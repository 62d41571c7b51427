"""Long loads that look for wrong answers."""
