apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
clusterDomain: cluster.local
resolvConf: ""
makeIPTablesUtilChains: false
# The API server has no certificate to show it, and wants to read logs.
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
# No image could be pulled again.
imageGCHighThresholdPercent: 100
