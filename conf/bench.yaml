defaults:
  - bench_schema
  - run
  - _self_
  - override grid: one_chat
  - override model: smollm360m_bench
