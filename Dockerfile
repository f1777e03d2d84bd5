FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /mastbot ./cmd/mastbot

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /mastbot /usr/local/bin/mastbot
ENV PATH=/usr/local/bin HOME=/tmp MASTBOT_LISTEN=:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["mastbot"]
CMD ["serve", "--config", "/etc/mastbot/mastbot.yaml"]
