// Has the functions that the examples in prof's help name.
#include <unistd.h>

#include "frames.h"

namespace shop {
struct Cart {
    FRAME void add() { sleep_millis(5); }
};
}

FRAME void parse() { shop::Cart().add(); }

FRAME void serve_request() { parse(); }

// With an argument it goes on for ever.
int main(int count, char **)
{
    do
        serve_request();
    while (count > 1);
}
