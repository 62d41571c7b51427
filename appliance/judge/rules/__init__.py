"""The rules, in one file for each subject."""
