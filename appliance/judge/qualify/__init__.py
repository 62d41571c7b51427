"""The verdict on a machine or a fleet: a pure function of run folders and a spec."""
