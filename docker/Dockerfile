# From the repository's root: docker build -f docker/Dockerfile -t lazygnn .

FROM rust:1.95-slim-bookworm AS build
# Debian keeps only the latest version of a package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libclang-dev libopenmpi-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package lazygnn --features mpi \
    && install -s -D target/release/lazygnn /out/lazygnn

# NVRTC and NCCL alone, from NVIDIA's own wheels. The driver comes from the host. CUDA 12's work with drivers for 12
# and 13.
FROM python:3.13-slim-bookworm AS nvidia
RUN pip install --no-cache-dir --no-deps --target /wheel nvidia-cuda-nvrtc-cu12==12.9.86 nvidia-nccl-cu12==2.32.7 \
    && install -D -m 644 -t /out/nvrtc \
        /wheel/nvidia/cuda_nvrtc/lib/libnvrtc.so.12 \
        /wheel/nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.9 \
        /wheel/nvidia_cuda_nvrtc_cu12-*.dist-info/licenses/License.txt \
    && install -D -m 644 -t /out/nccl \
        /wheel/nvidia/nccl/lib/libnccl.so.2 \
        /wheel/nvidia_nccl_cu12-*.dist-info/licenses/License.txt

FROM debian:bookworm-slim
COPY --from=nvidia /out /opt
# SSH is for an MPIJob, which brings its own key. The host keys that Debian makes would be the same in every container.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openmpi-bin openssh-client openssh-server tini \
    && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_* \
    && echo /opt/nccl >/etc/ld.so.conf.d/nccl.conf \
    && ldconfig \
    && useradd --uid 10001 --user-group --home-dir /state --no-create-home lazygnn \
    && install -d -o lazygnn -g lazygnn /state /data
COPY docker/ssh/ssh_config /etc/ssh/ssh_config.d/lazygnn.conf
COPY docker/ssh/sshd_config /etc/ssh/lazygnn_sshd_config
COPY --from=build /out/lazygnn /usr/local/bin/
COPY docker/train-or-resume /usr/local/bin/
ENV LAZYGNN_NVRTC=/opt/nvrtc \
    LAZYGNN_CACHE=/state/cache \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /state
EXPOSE 7420
# Process 1 ignores a signal that it has no handler for, as lazygnn has none while it loads data.
ENTRYPOINT ["tini", "--"]
CMD ["lazygnn", "serve", "--listen", "0.0.0.0:7420", "--state", "/state", "--data-root", "/data"]
