"""Run sqllogictest files with their tables spread over the sources: `python -m testbed.corpus`."""
