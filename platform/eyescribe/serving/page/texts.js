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
  write: ["Write draft", "生成草稿"],
  writeAgain: ["Write again", "重新生成"],
  writing: ["Writing…", "正在生成…"],
  outdated: ["The input has changed since this draft.", "生成此草稿后，输入已更改。"],
  discard: ["Discard your changes to the draft?", "放弃您对草稿的修改？"],
  draft: ["Draft, for a clinician to check", "草稿，须经医生审核"],
  hover: [
    "Point at a word to see what the model attended to. That is no evidence of where a lesion is.",
    "将指针移到词语上，可查看模型关注的区域。这不能作为病变位置的依据。",
  ],
  edit: ["Your version of the report", "您修改后的报告"],
  copy: ["Copy", "复制"],
  copied: ["Copied.", "已复制。"],
  saving: ["Save for retraining", "保存以用于再训练"],
  savingHint: [
    "This stores the images, your text, the keywords and the blood flow on the server. Nothing is stored otherwise.",
    "图像、您的文字、关键词和血流数值将保存到服务器。除此之外不会保存任何内容。",
  ],
  patient: ["Patient id", "患者编号"],
  eye: ["Eye", "眼别"],
  left: ["Left", "左眼"],
  right: ["Right", "右眼"],
  save: ["Save", "保存"],
  saved: ["Saved.", "已保存。"],

  // Refusals, by status. The service gives its reason in English.
  refused: ["{}", "无法处理：{}"],
  401: ["That token is wrong.", "令牌不正确。"],
  503: ["The service is busy. Try again shortly.", "服务繁忙，请稍后重试。"],
  unreachable: ["The service does not answer.", "服务没有响应。"],
};

// Warnings, by code. In English the service's own are shown.
const CHINESE_WARNINGS = {
  synthetic_data: "此模型使用合成数据训练，请勿用于患者。",
  derived_keywords: "此模型学习的关键词是用词表从报告中提取的。",
  random_split: "此模型的数据按记录随机划分，各部分可能包含同一患者。",
  unfamiliar_images: "图像 {} 与此模型的训练图像差异很大，请确认检查类型是否正确。",
  unused_keywords: "此模型不读取关键词，所给关键词未被使用。",
  unknown_keywords: "此模型不认识这些关键词：{}。",
  unused_flow: "此模型不读取血流数值，所给数值未被使用。",
  no_flow: "未提供血流数值，报告中有关血流的内容均为猜测。",
  missing_flow: "缺少这些血流数值：{}。",
  impossible_flow: "{} 的血流数值超出范围或相互矛盾。",
  no_attention: "此模型没有注意力机制，因此没有热图。",
};

let chinese = (localStorage.language ?? navigator.language).startsWith("zh");

const filled = (template, values) => template.replaceAll("{}", () => values.shift());

export const text = (key, ...values) => filled(TEXTS[key][Number(chinese)], values);

export const warningsOf = ({ warnings, caveats }) =>
  caveats.map(({ code, items }, n) =>
    chinese && code in CHINESE_WARNINGS ? filled(CHINESE_WARNINGS[code], [items.join("、")]) : warnings[n]);

export function switchLanguage() {
  chinese = !chinese;
  localStorage.language = chinese ? "zh" : "en";
}

export function translatePage() {
  document.documentElement.lang = chinese ? "zh-CN" : "en";
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = text(node.dataset.text);
  for (const node of document.querySelectorAll("[data-label]")) {
    node.ariaLabel = node.placeholder = text(node.dataset.label);
  }
}
