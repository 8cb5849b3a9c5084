"""Spark, reached through Spark Connect."""

from thalweg.engines.spark.engine import SparkEngine

__all__ = ["SparkEngine"]
