# Run `buf generate` with no --path: the `types` filters need the whole module.
version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=github.com/indexerd/indexerd
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/indexerd/indexerd
  # Only the admin service has a REST form.
  - local: [go, tool, protoc-gen-grpc-gateway]
    out: .
    types: [indexerd.v1.AdminService]
    opt:
      - module=github.com/indexerd/indexerd
      - grpc_api_configuration=api/proto/indexerd/v1/admin.http.yaml
  - local: [go, tool, protoc-gen-openapiv2]
    out: api/openapi
    types: [indexerd.v1.AdminService]
    opt:
      - grpc_api_configuration=api/proto/indexerd/v1/admin.http.yaml
      - openapi_configuration=api/proto/indexerd/v1/admin.openapi.yaml
      - json_names_for_fields=false
      - allow_merge=true
      - merge_file_name=admin
