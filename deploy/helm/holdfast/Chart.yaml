apiVersion: v2
name: holdfast
description: Computers for AI agents. One Pod for each sandbox, gateways for teams, and a shared pool of supervisors.
type: application
version: 0.1.0
appVersion: 0.1.0
# For a preStop hook that sleeps.
kubeVersion: ">=1.30.0-0"
