apiVersion: v2
name: indexerd
description: Turns a blockchain into PostgreSQL tables and a GraphQL API
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
