apiVersion: v2
name: pelton
description: A Pelton cluster with two schedulers, workers and mutual TLS
version: 0.1.0
