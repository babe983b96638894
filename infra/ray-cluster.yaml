# For Ray's cluster launcher: a CPU head on AWS, and up to eight GPU workers on demand.
# Fill in the four values in capitals, then: ray up infra/ray-cluster.yaml
cluster_name: sdc
max_workers: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: YOUR_REGISTRY/sdc-bench:cuda
  container_name: sdc
  head_run_options: [--volume=/home/ubuntu/workspace:/workspace]  # it outlasts the container

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it drives and scores, and trains nothing
    node_config:
      InstanceType: m6i.2xlarge
      # Of your region: Ubuntu with Docker, NVIDIA's container toolkit and driver R580 or later.
      ImageId: &image YOUR_AMI
      # Its role must start machines, pass on the workers' role, and use the bucket.
      IamInstanceProfile: {Name: YOUR_HEAD_PROFILE}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: YOUR_WORKER_PROFILE}  # its role needs only the bucket
      BlockDeviceMappings: *disk

setup_commands: []  # the image has everything
head_setup_commands: []

# The dashboard stays on loopback; `ray dashboard infra/ray-cluster.yaml` tunnels to it.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
