FROM debian:bookworm-slim
COPY app /app
WORKDIR /app
