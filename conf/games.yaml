defaults:
  - games_schema
  - run
  - games: demo
  - _self_

strength: null  # Each model has its own.
