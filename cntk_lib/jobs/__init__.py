"""Run tasks, here or on a cluster, and store what is finished."""
