/** A known chain of calls that sleeps or computes, while it warms up and makes garbage. The argument is "wait" or "spin". */
public class Chain {
    static volatile Object kept;

    static long innermost(boolean waits, long seed) throws Exception {
        if (waits) {
            Thread.sleep(3); // the line of the wait
        }
        for (int step = 0; step < 1_000; step++) {
            seed = seed * 31 + (seed >>> 7);
        }
        kept = new long[16];
        return seed;
    }

    static long middle(boolean waits, long seed) throws Exception {
        return innermost(waits, seed) + 1;
    }

    static long outermost(boolean waits, long seed) throws Exception {
        for (int call = 0; call < 1_000; call++) {
            seed = middle(waits && call == 0, seed);
        }
        return seed;
    }

    public static void main(String[] arguments) throws Exception {
        long seed = 1, end = System.nanoTime() + 1_500_000_000;
        while (System.nanoTime() < end) {
            seed = outermost(arguments[0].equals("wait"), seed);
        }
        // Methods are read from the live JVM, and it may have compiled one just now.
        java.util.concurrent.locks.LockSupport.parkNanos(300_000_000);
    }
}
