"""Runs a plan: a DAG of fragments, each one statement's worth of work for one engine."""

from thalweg.execution.executor import Execution
from thalweg.execution.fragments import Fragment, Fragments
from thalweg.execution.records import PlanChange, Record, Stats

__all__ = ["Execution", "Fragment", "Fragments", "PlanChange", "Record", "Stats"]
