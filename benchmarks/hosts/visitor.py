"""Call the pickled functions that arrive on standard input, and send back what they give.

`Rig.call` runs this on one of its hosts, since no other process can reach them.
"""

import pickle
import sys
import traceback

if __name__ == "__main__":
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    while True:  # until the rig kills it
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = pickle.dumps((function(*arguments), None))
        except Exception:
            answer = pickle.dumps((None, traceback.format_exc()))
        answers.write(answer)
        answers.flush()
