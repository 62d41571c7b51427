"""Other tools' results as run folders. The figures keep the arithmetic of the tool that made them."""
