/* The network in which the next job's ranks start. */
#ifndef PLAIT_TESTS_INJECTION_NETWORK_H
#define PLAIT_TESTS_INJECTION_NETWORK_H

#include <stdbool.h>

/* Moves this process to a new one that has only loopback, where every port is free and no call can
 * reach a stranger. False without the right to make one. */
bool network_enter_private(void);

/* Moves it back, if it has moved. */
void network_enter_usual(void);

#endif
