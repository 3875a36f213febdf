# Submits the command through the Ray Jobs API, follows it and fetches its results. See docs/clusters.md.
name: jobs
address: http://127.0.0.1:8265  # the dashboard, or a tunnel to it
