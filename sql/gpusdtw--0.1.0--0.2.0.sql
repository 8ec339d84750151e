\echo Use "ALTER EXTENSION gpusdtw UPDATE" to load this file. \quit

-- A fresh installation runs gpusdtw--0.1.0.sql and then this script.
