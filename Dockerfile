FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir /source && rm -r /source && useradd --create-home coverwatch

USER coverwatch
WORKDIR /home/coverwatch
ENTRYPOINT ["coverwatch"]
CMD ["serve"]
