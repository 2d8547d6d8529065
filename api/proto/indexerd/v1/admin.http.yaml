# The REST form of AdminService. GetMetrics is served at /metrics by Prometheus's own handler.
type: google.api.Service
config_version: 3
http:
  rules:
    - selector: indexerd.v1.AdminService.GetStatus
      get: /v1/status
    - selector: indexerd.v1.AdminService.ListCheckpoints
      get: /v1/checkpoints
    - selector: indexerd.v1.AdminService.GetCheckpoint
      get: /v1/checkpoints/{stream}
    - selector: indexerd.v1.AdminService.UpdateCheckpoint
      put: /v1/checkpoints/{stream}
      body: "*"
    - selector: indexerd.v1.AdminService.DeleteCheckpoint
      delete: /v1/checkpoints/{stream}
    - selector: indexerd.v1.AdminService.PauseStream
      post: /v1/streams/{stream}:pause
    - selector: indexerd.v1.AdminService.ResumeStream
      post: /v1/streams/{stream}:resume
    - selector: indexerd.v1.AdminService.RebuildStream
      post: /v1/streams/{stream}:rebuild
    - selector: indexerd.v1.AdminService.ListQuarantine
      get: /v1/streams/{stream}/quarantine
    - selector: indexerd.v1.AdminService.ListNewestRows
      get: /v1/streams/{stream}/rows
