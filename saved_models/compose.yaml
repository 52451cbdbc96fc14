# Serves every export in this folder: `docker compose up`, or `XLA=true docker compose up` if one
# was made with --xla.
services:
  serving:
    image: tensorflow/serving:2.20.0
    restart: unless-stopped
    command:
      - --model_config_file=/models/models.config
      - --model_config_file_poll_wait_seconds=10
      - --enable_batching=true
      - --batching_parameters_file=/models/batching.config
      - --rest_api_timeout_in_ms=600000 # A batch of speech takes longer than the usual 30 s.
      - --xla_cpu_compilation_enabled=${XLA:-false}
    volumes:
      - .:/models:ro
    # The server has no authentication, so only this machine may reach it.
    ports:
      - 127.0.0.1:8500:8500 # gRPC
      - 127.0.0.1:8501:8501 # REST
