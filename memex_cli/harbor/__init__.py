"""Run memex as an agent of Harbor, the harness of Terminal-Bench."""
