# yaml-language-server: $schema=../../../schemas/toolward.schema.json
version: 1

listen: 0.0.0.0:8090
public_url: https://mcp.example.com
# The Service's names inside the cluster. Put your namespace in place of `default`.
allowed_hosts: [toolward, toolward.default, "*.svc", "*.svc.cluster.local"]
threads: 2                 # or else one for each core of the node
state_dir: /var/lib/toolward
# trusted_proxies: [10.0.0.0/8]   # the ingress controller's addresses

admin:
  listen: 0.0.0.0:8091

auth:
  keys:
    - { subject: admin, key: "${file:../secrets/admin-key}", groups: [admin] }

store:
  redis: ${file:../secrets/redis-url}
  secret: ${file:../secrets/secret}

# A pod's disk goes with it, so the records go to the cluster's log collector.
audit:
  stdout: true

upstreams:
  orders:
    url: http://orders:8080/mcp
