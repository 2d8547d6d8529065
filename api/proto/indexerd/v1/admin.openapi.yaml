openapiOptions:
  file:
    - file: indexerd/v1/admin.proto
      option:
        info:
          title: indexerd admin API
          version: v1
        securityDefinitions:
          security:
            token:
              type: TYPE_API_KEY
              in: IN_HEADER
              name: Authorization
              description: '"Bearer " and the value of INDEXERD_ADMIN_TOKEN, for calls that change anything.'
        security:
          - securityRequirement:
              token: {}
