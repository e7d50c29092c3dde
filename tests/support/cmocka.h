/* cmocka, after the headers that it needs. */
#ifndef PLAIT_TESTS_CMOCKA_H
#define PLAIT_TESTS_CMOCKA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#endif
