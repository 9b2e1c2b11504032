// Every text of the page, as [English, Chinese]. {} stands for a value.
const TEXTS = {
  otherLanguage: ["中文", "English"],
  reference: ["API reference", "API 文档"],
  model: ["Model", "模型"],
  version: ["{}, version {}", "{}，版本 {}"],
  noModels: ["No model is served yet.", "目前没有可用的模型。"],
  newCase: ["New case", "新病例"],
  token: ["Access token", "访问令牌"],
  signIn: ["Sign in", "登录"],
  images: ["Images of one eye", "单眼图像"],
  drop: ["Drop images here, or click to choose: JPEG, PNG, TIFF, BMP or DICOM", "将图像拖到此处，或点击选择：JPEG、PNG、TIFF、BMP 或 DICOM"],
  image: ["Image {}", "图像 {}"],
  remove: ["Remove {}", "移除 {}"],
  keywords: ["Keywords", "关键词"],
  predicted: ["suggested by the model", "由模型建议"],
  expert: ["edited by you", "已由您修改"],
  addKeyword: ["Another keyword", "其他关键词"],
  add: ["Add", "添加"],
  threshold: ["Threshold τ", "阈值 τ"],
  flow: ["Blood flow", "血流"],
  oa: ["Ophthalmic artery", "眼动脉"],
  cra: ["Central retinal artery", "视网膜中央动脉"],
  pca: ["Posterior ciliary artery", "睫状后动脉"],
  writeAgain: ["Write again", "重新生成"],
  writing: ["Writing…", "正在生成…"],
  outdated: ["The input has changed since this draft.", "生成此草稿后，输入已更改。"],
  uploading: ["Uploading…", "正在上传…"],
  discardCase: ["Discard what you typed for this case? It is not saved.", "放弃您为此病例输入的内容？这些内容尚未保存。"],
  whoseImages: ["Are these images of the same eye as those shown, or of a new case?", "这些图像与当前图像属于同一只眼，还是新病例？"],
  sameEye: ["The same eye", "同一只眼"],
  oneEye: ["They are all of one eye", "均来自同一只眼"],
  cancel: ["Cancel", "取消"],
  slice: ["Slice", "层面"],
  zoomIn: ["Zoom in", "放大"],
  zoomOut: ["Zoom out", "缩小"],
  where: ["Show where: {}", "显示依据位置：{}"],
  offer: ["The images or the input have changed. The new draft differs from your text like this:", "图像或输入已更改。新草稿与您的文字有以下差异："],
  noOffer: ["The images have changed, and the model wrote no draft for them. Is your text still right?", "图像已更改，模型未生成草稿。您的文字是否仍然正确？"],
  useDraft: ["Use the new draft", "改用新草稿"],
  clearText: ["Clear my text", "清空我的文字"],
  keepText: ["Keep my text", "保留我的文字"],
  settleOffer: ["Choose between your text and the new draft.", "请在您的文字与新草稿之间选择。"],
  displaced: ["Your choice has replaced these words of yours:", "您的选择替换了您写的以下文字："],
  putBack: ["Keep them too", "同时保留"],
  leaveOut: ["Leave them out", "不再保留"],
  settleWords: ["Say whether to keep the words that your choice replaced.", "请确认是否保留被替换的文字。"],
  emptyText: ["The report is empty.", "报告为空。"],
  otherEye: ["The text names only the other eye.", "文字中只提到了另一只眼。"],
  ownWords: ["or your words", "或自行填写"],
  allUsual: ["Use the usual wording for all {}", "{} 项全部采用常用措辞"],
  otherFindings: ["{} less likely findings", "另有 {} 项可能性较低的所见"],
  checkScan: ["⚠ Check the images", "⚠ 请核对图像"],
  anyway: ["They are right: write anyway", "图像无误，仍然生成"],
  withheld: ["So no draft was written.", "因此没有生成草稿。"],
  none: ["none", "无"],
  draft: ["Draft, for a clinician to check", "草稿，须经医生审核"],
  findings: ["Findings", "所见"],
  statements: ["Statements", "陈述"],
  otherTopics: ["{} topics that the draft leaves out", "另有 {} 个草稿未提及的项目"],
  notStated: ["(nothing)", "（不写）"],
  leftToYou: ["(left to you)", "（请您选择）"],
  notJudged: ["not judged", "模型未判断"],
  check: ["check", "请核对"],
  fillIn: ["The blanks are what the model cannot tell. Fill them in.", "有模型无法判断的内容，请填写。"],
  noEye: ["Not given", "未指定"],
  edit: ["Your version of the report", "您修改后的报告"],
  copy: ["Copy", "复制"],
  copied: ["Copied.", "已复制。"],
  saving: ["Save for retraining", "保存以用于再训练"],
  savingHint: [
    "Saving stores the images, your text and choices, the model's draft, the blood flow and the keywords that you typed or confirmed. Nothing is stored otherwise.",
    "将保存图像、您的文字和选择、模型草稿、血流数值，以及您输入或确认的关键词。除此之外不会保存任何内容。",
  ],
  patient: ["Patient id", "患者编号"],
  eye: ["Eye", "眼别"],
  left: ["Left", "左眼"],
  right: ["Right", "右眼"],
  author: ["Your name", "您的姓名"],
  confirm: ["The keywords or findings above are right", "以上关键词或所见正确"],
  savingNow: ["Saving…", "正在保存…"],
  saved: ["Saved.", "已保存。"],
  research: ["Every draft here comes from a research model, which is not a medical device.", "此处所有草稿均由研究用模型生成，该模型不是医疗器械。"],

  // A pilot's page.
  worklist: ["Worklist", "工作列表"],
  summary: ["Pilot summary", "试点汇总"],
  ownImages: ["Your own images", "自行上传图像"],
  personalToken: ["Personal token", "个人令牌"],
  logIn: ["Log in", "登录"],
  signOut: ["Log out", "退出"],
  find: ["Name, number or date", "姓名、编号或日期"],
  patientName: ["Patient", "患者"],
  day: ["Study date", "检查日期"],
  status: ["Status", "状态"],
  leftEye: ["Left eye", "左眼"],
  rightEye: ["Right eye", "右眼"],
  urgent: ["Urgent: {}", "紧急：{}"],
  "triage refer": ["Refer", "需转诊"],
  "triage nothing found": ["Nothing found", "未见异常"],
  "triage ungradable": ["Ungradable", "无法评估"],
  noDraft: ["No draft", "无草稿"],
  status_open: ["To sign", "待签署"],
  status_waiting: ["Signed by {}, waits for the archive", "{} 已签署，等待发送至影像归档系统"],
  status_sent: ["Signed by {}, in the archive", "{} 已签署，已归档"],
  status_reported: ["Reported in the archive", "归档系统中已有报告"],
  status_dismissed: ["Dismissed by {}", "{} 已将其移出列表"],
  begun: ["(you have begun it)", "（您已开始编辑）"],
  waiting: ["Studies to sign: {}.", "待签署的检查：{} 项。"],
  noMatch: ["No study matches your search.", "没有符合条件的检查。"],
  stale: ["The service does not answer, so this list may be out of date.", "服务没有响应，此列表可能不是最新的。"],
  discardWork: ["Log out, and discard the reports that you have begun? They are not signed.", "退出并放弃您已开始的报告？这些报告尚未签署。"],
  older: ["Search to find the {} older studies.", "另有 {} 项较早的检查，可通过查找显示。"],
  nothingOpen: ["No study waits to be signed.", "没有待签署的检查。"],
  shadow: ["This pilot is in shadow mode, so its drafts are hidden.", "试点处于影子模式，草稿不予显示。"],
  about: ["Born {}, sex {}. Study of {}, accession number {}.", "出生日期 {}，性别 {}。检查日期 {}，检查号 {}。"],
  draftedBy: ["Drafted by the research model {}", "草稿由研究用模型生成：{}"],
  alsoOpened: ["{} also opened this study, on {}.", "{} 也于 {} 打开了此检查。"],
  ownReport: ["The archive has a report of its own for this study. Read it there first.", "归档系统中已有此检查的报告，请先查阅。"],
  newImages: ["This study has changed since it was signed. Check its images, and sign an amendment.", "此检查在签署后有变动，请核对图像并签署修订。"],
  heldImage: ["An image is not shown. {}", "有图像未显示，请在归档系统中查看。（{}）"],
  whichEye: ["No tag says which eye this image shows. Which is it?", "此图像没有眼别标记。它是哪只眼？"],
  noEyes: ["There is no image of a known eye. Name the eye, or dismiss the study.", "没有已知眼别的图像。请指定眼别，或将此检查移出列表。"],
  loadingImages: ["Loading the images…", "正在加载图像…"],
  missingImages: ["An image could not be loaded. It is being tried again.", "有图像未能加载，正在重试。"],
  retry: ["Try again", "重试"],
  ofEye: ["{}: {}", "{}：{}"],
  unchanged: ["An amendment must change something.", "修订须有改动。"],
  sinceSigned: ["Differences from the signed report", "与已签署报告的差异"],
  cancelAmendment: ["Cancel the amendment", "取消修订"],
  dismissing: ["This study needs no report", "此检查无需报告"],
  reason: ["Why not?", "请填写原因"],
  dismiss: ["Take it off the worklist", "移出工作列表"],
  dismissed: ["This study was taken off the worklist: {}", "此检查已移出工作列表：{}"],
  unprintable: ["The PDF has no letter for {}, and prints a number in its place. The structured report has it right.", "PDF 字体缺少 {}，将以编码代替显示；结构化报告中的文字正确。"],
  signReport: ["Sign the report", "签署报告"],
  signAmendment: ["Sign the amendment", "签署修订"],
  confirmSigning: ["You sign as {}. After that the report can only be amended.", "签署人：{}。签署后只能修订，不能更改。"],
  confirmAmendment: ["This report is signed already. You amend it as {}, with the marked changes.", "此报告已签署。修订人：{}，改动已标出。"],
  amend: ["Amend", "修订"],
  fhir: ["Download as FHIR", "下载 FHIR 报告"],
  next: ["Next study", "下一项检查"],
  signedBy: ["Signed by {} on {}", "{} 签署于 {}"],
  amendedBy: ["Amended by {} on {}", "{} 修订于 {}"],
  inArchive: ["It is in the archive.", "已归档。"],
  waitsForArchive: ["It is stored here, and waits for the archive.", "已在此保存，等待发送至归档系统。"],
  week: ["Week", "周"],
  inShadow: [" (shadow)", "（影子模式）"],
  of_drafts: ["Drafts", "草稿"],
  of_withheld: ["Withheld", "未生成"],
  of_compared: ["Compared", "已比较"],
  of_unchanged: ["Unchanged", "未修改"],
  of_edit_distance: ["Edit distance", "编辑距离"],
  of_findings_added: ["Findings added", "新增所见"],
  of_findings_removed: ["Findings removed", "删除所见"],
  of_urgent_missed: ["Urgent missed", "漏报紧急所见"],
  of_seconds_to_sign: ["Seconds to sign", "签署用时（秒）"],
  of_corrected: ["Corrected", "被修改"],
  topic: ["Topic", "项目"],
  correctedMost: ["The topics that are corrected most", "最常被修改的项目"],
  summaryHint: [
    "Each eye's draft counts once. It is compared with the signed text, or in shadow mode with the archive's own report. Edit distance is the share of characters that differ. The time is the median from opening a study to signing it.",
    "每只眼的草稿计一次，与签署的文字比较；影子模式下与归档系统自己的报告比较。编辑距离为不同字符所占的比例；用时为从打开检查到签署的中位数。",
  ],
};

// Refusals, by their code or else by their status.
const REFUSALS = {
  damaged: ["This file is damaged, or is not a JPEG, PNG, TIFF, BMP or DICOM image.", "文件已损坏，或不是 JPEG、PNG、TIFF、BMP、DICOM 图像。"],
  frames: ["There are over {} slices or frames. Export fewer.", "层面或帧数超过 {}，请减少后重试。"],
  too_large: ["The images are too large. Reduce them.", "图像过大，请缩小后重试。"],
  many_images: [
    "No training record had more than {} image(s). Are these all of one eye?",
    "训练记录中每例最多只有 {} 张图像。这些图像是否都来自同一只眼？",
  ],
  flow_number: ["{} is not a number. Correct it, or leave it empty.", "{} 不是数字，请更正或留空。"],
  flow_value: [
    "{} is out of range, or contradicts that artery's other values. Correct it, or leave it empty.",
    "{} 超出范围，或与该动脉的其他数值矛盾，请更正或留空。",
  ],
  long_keywords: ["There are too many keywords. Remove some.", "关键词过多，请删除一些。"],
  long_report: ["Your version of the report is too long. Shorten it.", "报告过长，请缩短。"],
  blank: ["The report still has the blank {}. Fill it in.", "报告中仍有空白 {}，请填写。"],
  empty_report: ["Your version of the report is empty, so nothing was saved.", "报告为空，未保存任何内容。"],
  patient: ["The patient id is too long, or looks like a rounded number.", "患者编号过长，或像是被四舍五入的数字。"],
  named: [
    "Part of a name remains in the report. Take it out.",
    "报告中仍有姓名，请删除后再保存。",
  ],
  printed: [
    "An image may show the patient's name, so nothing was saved. Crop that away.",
    "图像上可能印有患者姓名，未保存任何内容。请裁掉后重试。",
  ],
  withdrawn: ["This patient has withdrawn, so nothing was saved.", "该患者已退出研究，未保存任何内容。"],
  empty_eye: ["Each eye needs a report.", "每只眼都需要报告。"],
  control: ["The report has the invisible sign {}. Remove it.", "报告中含有不可见字符 {}，请删除。"],
  signed_meanwhile: ["{} has signed this study meanwhile, so yours was not signed. Their changes are now in your text.", "{} 已在此期间签署了此检查，您的报告未签署。其改动已并入您的文字。"],
  changed_meanwhile: ["This study has changed meanwhile, so nothing was signed. Look at it again.", "此检查在此期间有变动，报告未签署，请重新查看。"],
  deleted: ["The archive no longer has this study. Take it off the worklist.", "归档系统中已没有此检查，请将其移出工作列表。"],
  unchanged: ["This amendment changes nothing, so it was not signed.", "此修订没有任何改动，未签署。"],
  no_reason: ["Say why this study needs no report.", "请说明此检查无需报告的原因。"],
  version: ["Another version of the model drafted this. Edit the text yourself.", "此草稿由模型的其他版本生成，请直接修改文字。"],
  handle: ["A new version of the model is served. Reload the page: your work stays.", "模型已更新，请刷新页面，您的内容不会丢失。"],
  language: ["The report is in another language than this model's, so it was not saved.", "报告的语言与此模型不同，未保存。"],
  shared_token: ["This page needs your personal token.", "此页面需要您的个人令牌。"],
  no_study: ["This study is no longer on the worklist.", "此检查已不在工作列表中。"],
  404: ["This model is no longer served. Reload the page.", "此模型已停止服务，请刷新页面。"],
  408: ["The upload stalled. Try again.", "上传中断，请重试。"],
  413: ["The images are too many or too large.", "图像过多或过大。"],
  stranger: ["Something other than EyeScribe answered, so nothing was done. You may have to sign in to your network again.", "应答不是来自 EyeScribe，操作未完成。您可能需要重新登录网络。"],
  failed: ["That did not work ({}). Nothing you typed is lost.", "操作失败（{}），您输入的内容没有丢失。"],
  401: ["That token is wrong. It may have been revoked.", "令牌不正确或已被撤销。"],
  503: ["The service is busy. Try again shortly.", "服务繁忙，请稍后重试。"],
  unreachable: ["The service does not answer.", "服务没有响应。"],
};

// Warnings, by code. In English the service's own are shown.
const CHINESE_WARNINGS = {
  synthetic_data: "此模型使用合成数据训练，请勿用于患者。",
  derived_keywords: "此模型学习的关键词是用词表从报告中提取的。",
  random_split: "此模型的数据按记录随机划分，各部分可能包含同一患者。",
  unfamiliar_images: "图像 {} 与此模型的训练图像差异很大，请确认检查类型是否正确。",
  forced: "此模型未通过上线前的检查，是被强制启用的。",
  no_better_than_constant: "在验证集上，此模型并不优于给所有患者同一个答案。",
  many_images: "训练记录中每例最多只有 {} 张图像。",
  unused_keywords: "此模型不读取关键词，所给关键词未被使用。",
  unknown_keywords: "此模型不认识这些关键词：{}。",
  unused_flow: "此模型不读取血流数值，所给数值未被使用。",
  no_flow: "未提供血流数值，报告中有关血流的内容均为猜测。",
  missing_flow: "缺少这些血流数值：{}。",
  impossible_flow: "{} 的血流数值超出范围或相互矛盾。",
  no_findings: "此模型不判断任何所见，因为其词表在训练报告中读到的所见太少。",
  poor_image: "图像 {} 过暗、过亮、模糊或被遮挡，无法评估，请重新拍摄。",
  other_kind: "此模型没有学过这类图像：{}。",
  unexplained: "图像的一部分与模型见过的正常图像均不相似，且无法用其已知的所见解释，请人工检查。",
  unsure: "模型未给出所见，但不能排除病变，请人工检查。",
  unable: "模型尚未学会识别健康的图像，因此这不能作为排除病变的依据。",
  unchecked: "本草稿的措辞未与图像核对。",
  unassessed_flow: "未提供血流数值，因此草稿未提及血流。",
  guessed: "此模型会猜测图像无法显示的内容，请核对草稿中的眼别、大小、位置和病史。",
};

const CHINESE_PROBLEMS = {
  drafting: "部分新检查尚未生成草稿，系统会自动重试。如持续出现，请联系管理员。",
  sending: "已签署的报告尚未送达归档系统，系统会自动重试。报告不会丢失。",
};

// The usual names of grades. A dataset's own are shown as it has them.
const CHINESE_GRADES = {
  none: "无", normal: "正常", acceptable: "可接受", mild: "轻度", moderate: "中度", severe: "重度",
  proliferative: "增殖期", cataract: "白内障", retinopathy: "视网膜病变", glaucoma: "青光眼", grade: "分级",
};

let chinese = (localStorage.language ?? navigator.language).startsWith("zh");

const filled = (template, values) => template.replaceAll("{}", () => values.shift());

export const text = (key, ...values) => filled(TEXTS[key][Number(chinese)], values);

export const nameOf = ({ name, version }) => (version ? text("version", name, version) : name);
export const when = (time) => new Date(time).toLocaleString(document.documentElement.lang, { dateStyle: "medium", timeStyle: "short" });
export const gradeText = (name) => (chinese && CHINESE_GRADES[name.toLowerCase()]) || name;
export const problemText = (code, english) => (chinese && CHINESE_PROBLEMS[code]) || english;
/** An image without an eye is shown with its own question. */
export const heldText = (reason) => (reason.includes("which eye") ? "" : text("heldImage", reason));

/** cra_psv and CRA, as the form calls them. */
const labelled = (item) =>
  item.replace(/^(oa|cra|pca)(?:_(psv|edv|ri))?$/i, (_, artery, index) =>
    `${text(artery.toLowerCase())} ${index?.toUpperCase() ?? ""}`.trim());

export function refusalText({ code, items = [], status }) {
  const known = REFUSALS[code] ?? REFUSALS[status];
  return filled((known ?? REFUSALS.failed)[Number(chinese)], known ? items.map(labelled) : [status ?? "?"]);
}

/** Each warning's code with its sentence. The page says `withheld` in its own way. */
export const warningsOf = ({ warnings, caveats }) =>
  caveats.map(({ code, items }, n) => {
    const named = code.endsWith("_flow") ? items.map(labelled) : items;
    if (code === "withheld") return [code, text("withheld")];
    if (chinese && code in CHINESE_WARNINGS) return [code, filled(CHINESE_WARNINGS[code], [named.join("、")])];
    return [code, warnings[n].replace(items.join(", "), () => named.join(", "))];
  });

export function switchLanguage() {
  chinese = !chinese;
  localStorage.language = chinese ? "zh" : "en";
}

export function translatePage() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  for (const node of document.querySelectorAll("[data-text]")) {
    if (node.textContent !== text(node.dataset.text)) node.textContent = text(node.dataset.text);
  }
  for (const node of document.querySelectorAll("[data-label]")) {
    node.ariaLabel = node.placeholder = text(node.dataset.label);
  }
}
