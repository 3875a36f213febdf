# Ray's cluster launcher, for rented B200 machines that you reach by ssh. Never deployed; see docs/checks.md.
# Fill in the addresses, the user and the image, then:
#   ray up cluster/ray-b200.yaml
#   ray dashboard cluster/ray-b200.yaml      keeps a tunnel open on port 8265
#   python -m jobs.launch model=llama70b cluster=jobs cluster.device=cuda
cluster_name: pain-cluster
auth_mode: token  # `ray up` gives every node your ~/.ray/auth_token

provider:
  type: local
  head_ip: 192.0.2.10
  worker_ips: [192.0.2.11]

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519  # it is copied to the head, so use one made for this cluster

docker:
  image: pain-cluster:0.1.0  # built from cluster/Dockerfile, on each machine or under your registry's name
  container_name: pain-cluster
  pull_before_run: false
  run_options:
    - --gpus all
    - --ulimit nofile=65536:65536
    # Results and downloaded weights then outlive the container.
    - --volume pain-cluster-jobs:/root/pain-cluster-jobs
    - --volume pain-cluster-cache:/root/.cache

# The first autoscaler, since the second counts the head as a worker and would leave one of `worker_ips` out.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_ENABLED=0 ray start --head --port=6379 --disable-usage-stats
    --dashboard-host=127.0.0.1 --metrics-export-port=8080 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - RAY_USAGE_STATS_ENABLED=0 ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080
