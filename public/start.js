// The entry point of every page. Pages work without it; it keeps them up to date, and keeps what is typed.

import { startAnswers } from "./answers.js";
import { startCompletion } from "./completion.js";
import { startConfirmations } from "./confirmations.js";
import { startDrafts } from "./drafts.js";
import { startForms } from "./forms.js";
import { startJumpBox } from "./jump-box.js";
import { startLiveUpdates } from "./live.js";
import { startNavigation } from "./navigation.js";
import { startOutput } from "./output.js";
import { startPointerGuard } from "./pointer.js";
import { startTicks } from "./ticks.js";
import { startTimeZone } from "./time-zone.js";
import { startValues } from "./values.js";
import { startZoom } from "./zoom.js";

startValues();
startPointerGuard();
startAnswers();
startForms();
startNavigation();
startDrafts();
startConfirmations();
startTicks();
startCompletion();
startJumpBox();
startOutput();
startZoom();
startTimeZone();
startLiveUpdates();
