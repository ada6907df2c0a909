FROM golang:1.27-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w" -o /millrace ./cmd/millrace

# Alpine provides root certificates, and a wget for health checks.
FROM alpine:3.22
# A new volume at /data/out takes its owner from this directory.
RUN adduser -D -u 10001 millrace && mkdir -p /data/out && chown -R millrace:millrace /data
COPY --from=build /millrace /usr/local/bin/millrace
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["millrace"]
CMD ["--help"]
