#ifndef GPUSDTW_VERSION_H
#define GPUSDTW_VERSION_H

/* The library's. A test keeps it equal to those in gpusdtw.control and META.json. */
#define GPUSDTW_VERSION "0.3.0"

#endif
