"""What every topology builds on: agents, clones and the shared board."""
