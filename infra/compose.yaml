# Prefect, a Ray cluster and S3 on one machine. docs/cluster.md says how to start it.
name: sdc

x-aws: &aws
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?choose a key for the S3 service}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?choose a secret for the S3 service}

# Who has Ray's token can run anything on the cluster already, so it is Prefect's password too.
x-secret: &secret sdc:${RAY_AUTH_TOKEN:?choose a long random token}

x-image: &image
  image: sdc-bench:${SDC_TARGET:-cpu}
  build:
    context: ..
    dockerfile: infra/Dockerfile
    target: ${SDC_TARGET:-cpu}
  init: true

x-ray: &ray
  <<: *image
  shm_size: 2gb
  environment:
    <<: *aws
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?choose a long random token}
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: *secret

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    command: server -dir=/data -ip=s3 -ip.bind=0.0.0.0 -s3 -master.volumeSizeLimitMB=1024
    environment: *aws
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:  # also makes the bucket
      test: echo s3.bucket.create -name sdc | weed shell -master=s3:9333 && wget -qO- http://s3:8333/status
      interval: 10s
      retries: 12

  prefect:
    <<: *image
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_HOME: /prefect
      PREFECT_SERVER_API_AUTH_STRING: *secret
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200,http://localhost:4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/prefect"]
    healthcheck:
      test: wget -qO- http://127.0.0.1:4200/api/health
      interval: 10s
      retries: 12

  # The driver must be on a Ray node, so the head also serves the deployment.
  ray-head:
    <<: *ray
    command:
      - sh
      - -ec
      - |
        ray start --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
        [ -e dvc.yaml ] || { sdc init . && sdc remote s3://sdc/lab --endpoint http://s3:8333; }
        exec sdc serve
    ports: ["127.0.0.1:8265:8265"]
    volumes: ["${SDC_WORKSPACE:?name a folder for the workspace}:/workspace"]
    depends_on:
      prefect: {condition: service_healthy}
      s3: {condition: service_healthy}

  # No volume: code comes through Ray, and shards and checkpoints through S3.
  ray-worker:
    <<: *ray
    command: ray start --block --address=ray-head:6379
    restart: on-failure
    deploy:
      replicas: ${SDC_WORKERS:-2}
    depends_on: [ray-head]

volumes:
  prefect:
  s3:
