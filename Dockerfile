ARG GO_IMAGE=golang:1.26

FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
# The tags leave out the embedded database, whose data would vanish with the container, and gRPC's unused trace pages.
RUN CGO_ENABLED=0 GOARCH=${TARGETARCH} go build -tags noembedded,grpcnotrace -trimpath \
    -ldflags "-s -w -X main.version=${VERSION}" -o /indexerd ./cmd/indexerd

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /indexerd /usr/local/bin/indexerd
ENV PATH=/usr/local/bin \
    INDEXERD_LISTEN_HTTP=:8080 \
    INDEXERD_LISTEN_GRPC=:9090 \
    INDEXERD_LISTEN_GRAPHQL=:4000
# Mount indexerd.yaml and its ABI files here.
WORKDIR /etc/indexerd
USER 65532:65532
EXPOSE 4000 8080 9090
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s CMD ["indexerd", "status", "--addr", "127.0.0.1:9090"]
ENTRYPOINT ["indexerd"]
CMD ["run"]
