# Harbor's container only sleeps, and ignores SIGTERM. Without this, Docker waits ten seconds for it after each trial.
services:
  main:
    stop_grace_period: 0s
