"""Adds up hours by project."""
