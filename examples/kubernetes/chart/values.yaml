# An image from ../Dockerfile. Clients must be built from the same source.
image: ""

# A secret with the files that `pelton certificates` writes.
tlsSecret: pelton-keys

schedulers:
  count: 2
  # For the history of jobs.
  storage: 1Gi
  resources:
    requests: { cpu: 500m, memory: 512Mi }

workers:
  count: 4
  # A worker fits its threads and its budget of memory to these.
  cpu: 8
  memory: 32Gi
  gpus: 1
  gpuResource: nvidia.com/gpu
  # How long a worker that is told to end may go on serving running jobs.
  drainSeconds: 600
  # Secrets whose entries become variables, such as AWS_ACCESS_KEY_ID.
  environmentSecrets: []
  # For example `gpu.memory: 20G`.
  settings: {}
  nodeSelector: {}
  tolerations: []
