# The gateways' settings.
listen: {http: "0.0.0.0:8000", grpc: "0.0.0.0:8001", metrics: "0.0.0.0:8002"}
repository: /models
state: etcd://etcd:2379/berth
cluster: {dedicated: true, listen: "0.0.0.0:8003"}
auth:
  keys:
    - {name: admin, key_file: /etc/berth-keys/admin, role: admin}
    - {name: agents, key_file: /etc/berth-keys/agent, role: agent}
